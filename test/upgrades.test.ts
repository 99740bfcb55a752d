import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import proto from '@temporalio/proto';
import { Worker } from '@temporalio/worker';
import { afterAll, describe, expect, inject, it } from 'vitest';
import { fromInfo } from '../src/client/located.js';
import { scopeKeys } from '../src/client/scope-keys.js';
import { toOutcome } from '../src/core/fold/closing.js';
import { toEvents } from '../src/core/fold/events.js';
import { workspaceOf } from '../src/core/fold/state.js';
import { toTranscript } from '../src/core/fold/transcript.js';
import { toScope } from '../src/core/scope.js';
import { checkFormat } from '../src/core/stored/format.js';
import { collectOutputs } from '../src/files/collect.js';
import { loadManifest } from '../src/files/manifest.js';
import { journalFromEvents } from '../src/history/journal-from-events.js';
import { readOutcome } from '../src/history/read.js';
import { openStore } from '../src/store/open-store.js';
import { installRuntime } from '../src/worker/runtime.js';
import { folderWith } from './support/folders.js';

const { History } = proto.temporal.api.history.v1;
const ROOT = join(import.meta.dirname, 'histories');
const workflowBundle = { codePath: join(import.meta.dirname, '../dist/workflow-bundle.js') };
const client = new Client({ connection: Connection.lazy({ address: inject('temporalAddress') }) });
afterAll(() => client.connection.close());

async function replayFaults(histories: { workflowId: string; history: unknown }[]) {
  installRuntime();
  const faults: string[] = [];
  for await (const { error } of Worker.runReplayHistories({ workflowBundle }, histories as any)) {
    faults.push(error?.name ?? 'none');
  }
  return faults;
}

describe.each(readdirSync(ROOT))('what version %s stored', (version) => {
  const store = openStore(join(ROOT, version, 'store'));
  const saved = readdirSync(join(ROOT, version))
    .filter((name) => name.endsWith('.json'))
    .map((name) => {
      const { workflow_id, history, read } = JSON.parse(readFileSync(join(ROOT, version, name), 'utf8'));
      return { name, workflowId: workflow_id, history: History.fromObject(history), read };
    });
  const delegations = saved.filter(({ read }) => read);

  it('replays on this worker, which a history of other code would not', async () => {
    const altered = History.fromObject(
      JSON.parse(readFileSync(join(ROOT, version, 'completed.json'), 'utf8')).history,
    );
    const scheduled = altered.events!.find((event) => event.activityTaskScheduledEventAttributes)!;
    scheduled.activityTaskScheduledEventAttributes!.activityType!.name = 'anotherActivity';
    scheduled.activityTaskScheduledEventAttributes!.activityId = 'another';

    expect(await replayFaults([...saved, { workflowId: 'altered', history: altered }])).toEqual([
      ...saved.map(() => 'none'),
      'DeterminismViolationError',
    ]);
  });

  // A later version may add fields, and may change none.
  it.each(delegations)('reads as it did then: $name', async ({ workflowId, history, read }) => {
    const journal = await journalFromEvents(client, workflowId, history.events!);
    expect({
      ...toOutcome(journal),
      events: toEvents(journal),
      transcript: toTranscript(journal),
    }).toMatchObject(read);
    expect(scopeKeys(toScope(journal.request.scope))).toEqual(journal.request.keys);

    const { workflowType: type, memo } = history.events![0].workflowExecutionStartedEventAttributes!;
    const located = await fromInfo(client, { type, memo, execution: { workflowId } });
    expect(located?.memo).toMatchObject({
      chat_key: journal.request.keys.chat,
      created_at: read.delegation.created_at,
    });

    const last = history.events!.at(-1)!;
    if (last.workflowExecutionCompletedEventAttributes ?? last.workflowExecutionFailedEventAttributes) {
      const { delegation, record } = read;
      expect(await readOutcome(client, { workflowId }, last)).toMatchObject({ delegation, record });
    }

    const manifest = await loadManifest(store, workspaceOf(journal));
    const out = folderWith();
    await collectOutputs(store, read.delegation.outputs, out);
    for (const { path, sha256 } of read.delegation.outputs) {
      expect(manifest.get(path)?.sha256).toBe(sha256);
      expect(
        createHash('sha256')
          .update(readFileSync(join(out, path)))
          .digest('hex'),
      ).toBe(sha256);
    }
  });
});

it('has saved what this version stores', () => {
  const { version } = JSON.parse(readFileSync(join(import.meta.dirname, '../package.json'), 'utf8'));
  expect(readdirSync(ROOT)).toContain(version);
});

it('refuses a later format, and says to upgrade', () => {
  expect(() => checkFormat({ format: 999 })).toThrow(/Upgrade/);
});
