import { defineConfig } from 'vitest/config';
import { isolatedFiles, SlowFilesFirst } from './test/support/test-files.js';

const isolated = isolatedFiles();
const common = {
  testTimeout: 90_000,
  // A larger young generation makes for fewer collections.
  execArgv: ['--max-semi-space-size=64'],
  hookTimeout: 120_000,
  expect: { poll: { timeout: 60_000, interval: 50 } },
};

export default defineConfig({
  test: {
    globalSetup: ['test/support/global-setup.ts'],
    // Most tests wait on a server or a process, so more files than cores run at once.
    maxWorkers: 4,
    sequence: { sequencer: SlowFilesFirst },
    // Loading Temporal's SDK and the sources takes longer than most files' tests, so files share processes.
    projects: [
      { test: { ...common, name: 'isolated', include: isolated } },
      {
        test: {
          ...common,
          name: 'shared',
          include: ['test/**/*.test.ts'],
          exclude: isolated,
          isolate: false,
          setupFiles: ['test/support/shared-process.ts'],
        },
      },
    ],
  },
});
