import { randomUUID } from 'node:crypto';
import { Connection } from '@temporalio/client';
import { msToTs } from '@temporalio/common';
import { expect, inject, onTestFinished, test } from 'vitest';
import { setUp } from '../support/harness.js';

const TEXT_TYPE = 1;

/** A host, and no worker yet, in a namespace as an operator has just made it. */
async function inNewNamespace(retentionHours: number) {
  const connection = Connection.lazy({ address: inject('temporalAddress') });
  onTestFinished(() => connection.close());
  const namespace = `namespace-${randomUUID()}`;
  const workflowExecutionRetentionPeriod = msToTs(retentionHours * 3_600_000);
  await connection.workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod });
  await expect.poll(() => connection.workflowService.listWorkflowExecutions({ namespace })).toBeDefined();
  return { connection, namespace, ...(await setUp(['Done.'], {}, { namespace, worker: false })) };
}

const notConfigured = (text: string) => ({ code: 'not_configured', message: expect.stringContaining(text) });

test('a namespace with no search attributes is not_configured until a worker has started', async () => {
  const { chat, start, run, startWorker } = await inNewNamespace(7 * 24);
  await expect(start()).rejects.toMatchObject(notConfigured('Start a worker once'));
  await expect(chat.list()).rejects.toMatchObject(notConfigured('Start a worker once'));

  expect((await startWorker()).warnings).toEqual([]);
  const { delegation_id } = await run();
  expect((await chat.list()).delegations).toMatchObject([{ delegation_id, status: 'completed' }]);
});

test('a worker warns of a retention under seven days, with the command that raises it', async () => {
  const { namespace, startWorker } = await inNewNamespace(7 * 24 - 1);
  const { warnings } = await startWorker();
  expect(warnings).toEqual([expect.stringContaining(`--namespace ${namespace} --retention 90d`)]);
  expect(warnings[0]).toContain('after 167 hours');
});

test('a worker refuses a search attribute of the wrong type', async () => {
  const { connection, namespace, startWorker } = await inNewNamespace(7 * 24);
  await connection.operatorService.addSearchAttributes({
    namespace,
    searchAttributes: { DelegateChatKey: TEXT_TYPE },
  });
  await expect(startWorker()).rejects.toMatchObject(notConfigured('DelegateChatKey is of type Text'));
});

test('a namespace that does not exist is named, to a host and to a worker', async () => {
  const { chat, delegates, start, startWorker } = await setUp([], {}, { namespace: 'absent', worker: false });
  const subscribe = () => delegates.onResult('inbox', () => undefined);
  for (const attempt of [start, () => chat.list(), () => chat.get(randomUUID()), subscribe, startWorker]) {
    await expect(attempt()).rejects.toMatchObject(notConfigured('no namespace "absent"'));
  }
});
