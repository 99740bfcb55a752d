import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import proto from '@temporalio/proto';
import { Worker } from '@temporalio/worker';
import { expect, it } from 'vitest';
import { installRuntime } from '../../src/worker/runtime.js';

const { History } = proto.temporal.api.history.v1;
const workflowBundle = { codePath: join(import.meta.dirname, '../../dist/workflow-bundle.js') };

// Real runs wrote these. In each, two local activities ended in one workflow task, and commands followed from both.
it.each([
  ['an approval came as the file tools ran, before its children began', 'children-and-approval'],
  ['an approval came as its tree got its place back', 'admission-and-approval'],
])('replays a run in which %s', async (_, name) => {
  const saved = readFileSync(join(import.meta.dirname, 'side-by-side', `${name}.json`), 'utf8');
  const history = History.fromObject(JSON.parse(saved));
  const { workflowId } = history.events[0].workflowExecutionStartedEventAttributes;
  installRuntime();
  await expect(Worker.runReplayHistory({ workflowBundle }, history, workflowId)).resolves.toBeUndefined();
});
