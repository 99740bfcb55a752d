import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { AiSdkPlugin } from '@temporalio/ai-sdk';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { TOOLS, WORKER_OPTIONS } from '../contenders/settings.js';
import { runWorkerProcess } from '../contenders/worker-process.js';

Runtime.install({ logger: new DefaultLogger('WARN') });

await runWorkerProcess(async ({ address, taskQueue, workspace, providerUrl }) => {
  const modelProvider = createOpenAICompatible({
    name: 'scripted',
    baseURL: providerUrl,
    includeUsage: true,
  });
  return Worker.create({
    ...WORKER_OPTIONS,
    connection: await NativeConnection.connect({ address }),
    taskQueue,
    plugins: [new AiSdkPlugin({ modelProvider })],
    workflowsPath: fileURLToPath(new URL('workflows.js', import.meta.url)),
    activities: {
      Read: ({ file_path }) => readFile(join(workspace, file_path), 'utf8'),
      ...Object.fromEntries(
        Object.entries(TOOLS).map(([name, { run }]) => [name, async (args) => run(args)]),
      ),
    },
  });
});
