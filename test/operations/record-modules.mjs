// For `node --import`: appends the URL of each module that the process loads to the file MODULES_FILE.
import { appendFileSync } from 'node:fs';
import { createRequire, register } from 'node:module';
import { pathToFileURL } from 'node:url';
import { isMainThread } from 'node:worker_threads';

const record = (urls) => appendFileSync(process.env.MODULES_FILE, `${urls.join('\n')}\n`);

if (isMainThread) {
  register(import.meta.url);
  // The hook does not see what CommonJS modules require.
  const { cache } = createRequire(import.meta.url);
  process.on('exit', () => record(Object.keys(cache).map((path) => pathToFileURL(path).href)));
}

export function load(url, context, next) {
  record([url]);
  return next(url, context);
}
