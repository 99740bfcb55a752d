import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import proto from '@temporalio/proto';
import { Worker } from '@temporalio/worker';
import { afterAll, describe, expect, inject, it } from 'vitest';
import { Archive } from '../src/client/archive/archive.js';
import { fromInfo } from '../src/client/located.js';
import { scopeKeys } from '../src/client/scope-keys.js';
import { toOutcome } from '../src/core/fold/closing.js';
import { type StreamItem, toEventStream } from '../src/core/fold/event-stream.js';
import { toEvents } from '../src/core/fold/events.js';
import { workspaceOf } from '../src/core/fold/state.js';
import { toTranscript } from '../src/core/fold/transcript.js';
import { toScope } from '../src/core/scope.js';
import { fileOwner } from '../src/core/stored/file-owner.js';
import { checkFormat } from '../src/core/stored/format.js';
import type { Journal } from '../src/core/stored/journal.js';
import { imagesOf } from '../src/core/stored/message.js';
import { collectOutputs } from '../src/files/collect.js';
import { loadManifest } from '../src/files/manifest.js';
import { journalFromEvents } from '../src/history/journal-from-events.js';
import { readOutcome } from '../src/history/read.js';
import { readBlob } from '../src/store/blobs.js';
import { openStore } from '../src/store/open-store.js';
import { storeOf } from '../src/store/owned-store.js';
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

function readsOf(journal: Journal) {
  return { ...toOutcome(journal), events: toEvents(journal), transcript: toTranscript(journal) };
}

/** As `watch` makes it. */
function cursorOf({ key, event }: StreamItem) {
  return createHash('sha256').update(`${event.delegation_id} ${key}`).digest('hex').slice(0, 24);
}

describe.each(readdirSync(ROOT))('what version %s stored', (version) => {
  const root = openStore(join(ROOT, version, 'store'));
  const saved = readdirSync(join(ROOT, version))
    .filter((name) => name.endsWith('.json'))
    .map((name) => {
      const { workflow_id, history, read, cursors } = JSON.parse(
        readFileSync(join(ROOT, version, name), 'utf8'),
      );
      return { name, workflowId: workflow_id, history: History.fromObject(history), read, cursors };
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
  it.each(delegations)('reads as it did then: $name', async ({ workflowId, history, read, cursors }) => {
    const journal = await journalFromEvents(client, workflowId, history.events!);
    expect(readsOf(journal)).toMatchObject(read);
    expect(scopeKeys(toScope(journal.request.scope))).toEqual(journal.request.keys);

    // A host may have stored a cursor. Release 0.1 had none.
    if (cursors) expect(toEventStream(journal, true).map(cursorOf)).toEqual(cursors);

    const { workflowType: type, memo } = history.events![0].workflowExecutionStartedEventAttributes!;
    const located = await fromInfo(client, { type, memo, execution: { workflowId } });
    expect(located?.memo).toMatchObject({
      chat_key: journal.request.keys.chat,
      created_at: read.delegation.created_at,
    });

    const last = history.events!.at(-1)!;
    if (last.workflowExecutionCompletedEventAttributes ?? last.workflowExecutionFailedEventAttributes) {
      // The outcome never holds `metadata`, because the tool of release 0.1 would show it to a model.
      const {
        delegation: { metadata, ...delegation },
        record,
      } = read;
      expect(await readOutcome(client, { workflowId }, last)).toMatchObject({ delegation, record });
    }

    const store = storeOf(root, fileOwner(journal.request));
    for (const { sha256, size_bytes } of toTranscript(journal).flatMap(imagesOf)) {
      expect(await readBlob(store, sha256)).toHaveLength(size_bytes);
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

  // Release 0.1 had no archive.
  it.skipIf(version === '0.1.0')('reads from the archive as it did from Temporal', async () => {
    const archive = new Archive(client, root);
    const ended = delegations.filter(({ name, read }) => /^quota/.test(name) && read.delegation.completed_at);
    expect(ended).not.toEqual([]);
    for (const { workflowId, read } of ended) {
      const { journal } = (await archive.read((await archive.placeOf(workflowId))!))!;
      expect(readsOf(journal)).toMatchObject(read);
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
