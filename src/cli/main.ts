#!/usr/bin/env node
import { Console } from 'node:console';
import { CommanderError } from 'commander';
import { EXIT, exit, reportError } from './exit.js';
import { createProgram } from './program.js';

// Standard output belongs to the command's result, whatever a configuration file or a library logs.
globalThis.console = new Console(process.stderr);

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // EPIPE means that the reader has all it wants, as with `| head`.
  if (error.code === 'EPIPE') process.exit();
  reportError(error);
  process.exit(EXIT.failure);
});
process.stderr.on('error', () => undefined);

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  } else {
    reportError(error);
    process.exitCode = EXIT.failure;
  }
}
await exit();
