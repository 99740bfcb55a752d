/** The entry point of a schema thread. It answers each task with its outcome, or `undefined` if over budget. */
import { parentPort, workerData } from 'node:worker_threads';
import { performTask, type SchemaTask } from './schema-task.js';
import { withinBudget } from './time-limit.js';

const budgetMs = workerData as number;

// The first compilation is slow, and should not count against a task's budget.
performTask({ schema: { type: 'object' } });

parentPort?.on('message', (task: SchemaTask) => {
  parentPort?.postMessage(withinBudget(budgetMs, () => performTask(task)));
});
