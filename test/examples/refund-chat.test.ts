import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { environmentOf, startNode } from '../frontends/mcp/clients.js';
import { folderWith } from '../support/folders.js';
import { setUp } from '../support/harness.js';

const example = (file: string) =>
  fileURLToPath(new URL(`../../examples/refund-chat/${file}`, import.meta.url));

it('refund-chat shows progress, asks a question and for an approval, is killed, asks again and finishes', async () => {
  const { default: config } = await import(example('delegate.config.mjs'));
  const refund = { calls: [{ tool: 'refund', args: { order: 'A-7', euros: 30 } }] };
  const ask = { calls: [{ tool: 'ask_caller', args: { question: 'How much?' } }] };
  const setting = await setUp(
    ({ step, toolResults }) => [ask, refund][step - 1] ?? toolResults[0]!.text,
    config,
  );
  const where = { env: environmentOf(setting), cwd: folderWith() };

  const first = startNode([example('chat.mjs')], where);
  first.child.stdin.write('Refund order A-7, please.\n\n30 euros.\n');
  const [question, consent] = await first.printed('stdout', /May I .* "(yes \w+)".*\n/);
  first.child.kill('SIGKILL');
  expect((await first.ended).stdout).toBe(
    `… ask_caller: pending\nHow much?\n… ask_caller: ok\n… refund: pending\n${question}`,
  );
  expect(question).toContain('refund with {"order":"A-7","euros":30}');

  const second = startNode([example('chat.mjs')], where);
  second.child.stdin.end(`${consent}\n`);
  expect(await second.ended).toMatchObject({
    code: 0,
    stdout: `${question}… refund: ok\nPaid back 30 euros for order A-7.\n`,
  });
  expect(setting.model.requests).toHaveLength(3);
});
