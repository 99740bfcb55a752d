// `npm run check:live`: runs real tasks on the model that DELEGATE_MODEL names, or else on a small open model
// under llama-server. It passes when every request is accepted and every status is true.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { withCleanUp } from '../../bench/support/flow.js';
import { Checklist } from '../support/checklist.mjs';
import { isOverflow } from './audit.mjs';
import { startLlamaServer } from './llama-server.mjs';
import { namedModel } from './named-model.mjs';
import { openRig } from './rig.mjs';
import { goodCalls, LIMIT_TASKS, TASKS } from './tasks.mjs';

const EVIDENCE = '.delegate/check-live.json';
// A task has at most two runs, each with a time limit of its own.
const list = new Checklist(1500);

try {
  await withCleanUp(async (defer) => {
    const target = await (process.env.DELEGATE_MODEL ? namedModel(process.env) : startLlamaServer());
    defer(() => target.stop?.());
    console.log(`Running on ${target.description}.\n`);
    await runTasks(await openRig(target, defer));
  });
  list.printSummary();
} catch (error) {
  console.error(`The check could not run. ${error.message}`);
  process.exitCode = 2;
}

async function runTasks(rig) {
  for (const [name, task] of Object.entries({ ...TASKS, ...LIMIT_TASKS })) {
    if (name in LIMIT_TASKS && !rig.windowTokens) list.skip(name, 'the model’s limits are not known');
    else await list.check(name, async () => summaryOf(await task(rig)));
  }
  await list.check('the model made a real tool call', () => {
    assert.ok(rig.runs.flatMap((run) => goodCalls(run)).length > 0, 'No run had a tool call that worked.');
  });
  if (rig.windowTokens) {
    await list.check('the server met a real overflow', () => {
      assert.ok(rig.recorder.exchanges.some(isOverflow), 'The server refused no request for its size.');
    });
  }
  mkdirSync(dirname(EVIDENCE), { recursive: true });
  writeFileSync(EVIDENCE, JSON.stringify(rig.runs, null, 2));
  console.log(`\nEvery request and response is in ${EVIDENCE}.`);
}

function summaryOf(run) {
  const { status, error_code, result } = run.delegation;
  const tools = goodCalls(run).map(({ tool }) => tool);
  return `${error_code ?? status}, calls [${tools.join(', ')}], said ${JSON.stringify(result.slice(0, 60))}`;
}
