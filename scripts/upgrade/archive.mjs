import assert from 'node:assert/strict';
import { range, until } from '../../bench/support/flow.js';
import { assertIncludes } from '../support/checklist.mjs';
import { readTree } from './rig.mjs';
import { calls, write } from './world.mjs';

const RUNS = 8;

/** The release's worker starts no archive workflow, so a run whose workflow tasks it all takes is not archived. */
export async function archiveOnBoth({ world, oldHost, newHost, temporal }) {
  async function runOne(index) {
    const host = index % 2 === 0 ? oldHost : newHost;
    const script = world.script(calls('charge', write('a.md', 'A')), 'Done.');
    const id = await host.start(script);
    assertIncludes(await host.ended(id), { status: 'completed', result: 'Done.' }, 'delegation');
    assertIncludes(script.log, { steps: [1, 2], tools: ['charge'] }, 'log');
    const before = await readTree(newHost, id);
    assert.deepEqual(await host.chat.transcript(id), before.transcript);

    const handle = temporal.workflow.getHandle(id);
    const { events } = await handle.fetchHistory();
    if (!events.some((event) => event.childWorkflowExecutionStartedEventAttributes)) return false;
    await temporal.workflow.getHandle(`${id}:archive`).result();
    const { namespace } = temporal.options;
    await temporal.workflowService.deleteWorkflowExecution({
      namespace,
      workflowExecution: { workflowId: id },
    });
    const isGone = () =>
      handle.describe().then(
        () => false,
        ({ name }) => name === 'WorkflowNotFoundError',
      );
    await until('the deletion', isGone);
    assert.deepEqual(await readTree(newHost, id), before);
    return true;
  }
  for (let runs = RUNS; runs <= 5 * RUNS; runs += RUNS) {
    const archived = (await Promise.all(range(RUNS).map(runOne))).filter(Boolean).length;
    if (archived > 0) return `${archived} of ${runs} were archived`;
  }
  throw new Error('No run was archived. Does this code’s worker take work?');
}
