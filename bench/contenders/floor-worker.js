import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { WORKER_OPTIONS } from './settings.js';
import { runWorkerProcess } from './worker-process.js';

Runtime.install({ logger: new DefaultLogger('WARN') });

await runWorkerProcess(async ({ address, taskQueue, floorBundle }) =>
  Worker.create({
    ...WORKER_OPTIONS,
    connection: await NativeConnection.connect({ address }),
    taskQueue,
    workflowBundle: { codePath: floorBundle },
    activities: { nothing: async () => undefined, hang: () => new Promise(() => undefined) },
  }),
);
