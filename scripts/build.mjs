// Compiles src/ to dist/, then bundles the workflows so that a worker starts without a bundler run.
// `--no-check` skips type checking, for a quick edit-and-test loop.
import { spawnSync } from 'node:child_process';
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { bundleWorkflowCode, DefaultLogger } from '@temporalio/worker';

const path = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));

rmSync(path('dist'), { recursive: true, force: true });
const flags = process.argv.includes('--no-check') ? ['--noCheck', '--declaration', 'false'] : [];
const tsc = spawnSync(
  process.execPath,
  [path('node_modules/typescript/bin/tsc'), '-p', path('.'), ...flags],
  {
    stdio: 'inherit',
  },
);
if (tsc.status !== 0) process.exit(1);
chmodSync(path('dist/cli/main.js'), 0o755);

const { code } = await bundleWorkflowCode({
  workflowsPath: path('dist/workflows/index.js'),
  logger: new DefaultLogger('WARN'),
});
writeFileSync(path('dist/workflow-bundle.js'), code);
