// For `node --import`: names every module that the process loads, CommonJS included, on standard error.
import { registerHooks } from 'node:module';

const loaded = new Set();
registerHooks({
  resolve(specifier, context, next) {
    const resolved = next(specifier, context);
    if (!loaded.has(resolved.url)) process.stderr.write(`${resolved.url}\n`);
    loaded.add(resolved.url);
    return resolved;
  },
});
