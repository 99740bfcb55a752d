import fc from 'fast-check';
import { expect, it } from 'vitest';
import { requestText } from '../../src/cli/output/requests.js';
import { visible } from '../../src/cli/output/terminal.js';
import { shellWord } from '../../src/core/text/shell-quote.js';
import { findProgram } from '../../src/programs/find-program.js';
import { environmentOf, startNode } from '../frontends/mcp/clients.js';
import { folderWith } from '../support/folders.js';
import { agent, latch, type Script, setUp } from '../support/harness.js';
import { tool } from '../support/tools.js';
import { delegate, MAIN } from './command.js';

it.each([
  ['an escape', '\x1b[2K', '\\u001b[2K'],
  ['a C1 control', '\x9b2J', '\\u009b2J'],
  ['a carriage return', 'a\r\nb', 'a\\u000d\nb'],
  ['marks of direction', '\u202E\u200F\u061C\u2066', '\\u202e\\u200f\\u061c\\u2066'],
  ['characters of no width', '\u200B\u200D\u2060\uFEFF\xAD', '\\u200b\\u200d\\u2060\\ufeff\\u00ad'],
  ['a tag and a variation selector', '\u{E0041}\uFE0F', '\\udb40\\udc41\\ufe0f'],
  ['blanks that are no space', '\u3164\u2800\xA0\u2028', '\\u3164\\u2800\\u00a0\\u2028'],
  ['a pile of marks', 'a\u0301\u0301\u0301\u0301', 'a\\u0301\\u0301\\u0301\\u0301'],
  ['nothing of ordinary text', 'Grüße, 世界, नमस्ते 😀', 'Grüße, 世界, नमस्ते 😀'],
])('spells out %s', (_, text, shown) => expect(visible(text)).toBe(shown));

it('shows arguments whole, so that what is on the screen parses to the same value', () => {
  const texts = fc.string({ unit: 'binary' });
  const property = fc.property(texts, texts, (key, value) => {
    const args_json = JSON.stringify({ [key]: value, long: 'x'.repeat(5000) });
    const request: any = {
      target_agent_id: 'a',
      tool: 'b',
      args_json,
      question: null,
      missing_capabilities: [],
    };
    const shown = requestText(request);
    expect(shown).not.toMatch(/(?!\n)[\p{C}\p{DI}]/u);
    expect(JSON.parse(shown.match(/(?<=^ {2}│ ).*/gm)!.join(''))).toEqual(JSON.parse(args_json));
  });
  fc.assert(property, { seed: 14 });
});

const pay = (to: string) => ({ calls: [{ tool: 'pay', args: { to } }] });
const question = { calls: [{ tool: 'ask_caller', args: { question: 'Who else?' } }] };

/** An agent whose payments need approval, and the command's flags for its chat. */
async function setUpClerk(script: Script) {
  const paid: unknown[] = [];
  const execute = async ({ to }: any) => (paid.push(to), 'Paid.');
  const setting = await setUp(script, {
    tools: { pay: tool({ requiresApproval: true, execute }) },
    agents: [agent('clerk', { tools: ['pay'] })],
  });
  const { tenantId, agentId, chatId } = setting.scope;
  const scope = ['--tenant', tenantId, '--agent', agentId, '--chat', chatId];
  return { ...setting, paid, scope, where: { cwd: folderWith(), env: environmentOf(setting) } };
}

it('with no terminal, takes nothing from its input, and prints the commands that settle each request', async () => {
  const { paid, scope, where } = await setUpClerk([pay('ann'), pay('eve'), question, 'Done.']);
  const running = startNode([MAIN, 'run', 'clerk', 'Pay.', '--attended', ...scope], where);
  running.child.stdin.end('y\ny\ny\n');
  const advised = async (pattern: RegExp) => (await running.printed('stderr', pattern))[1]!.split(' ');

  const approve = await advised(/To approve it: delegate (.*)\n/);
  const id = approve[1]!;
  const waited = await delegate(['wait', id, ...scope], where);
  expect(waited.stdout).toMatch(/waiting for an approval.*"to": "ann"/s);
  expect(waited.stderr).toContain(approve.join(' '));
  expect(paid).toEqual([]);
  await delegate([...approve, '--by', 'bea'], where);
  await delegate([...(await advised(/"eve".*?To deny it: +delegate ([^\n]*)\n/s)), '--reason', 'No.'], where);
  await delegate(await advised(/To answer it: +delegate (.*)\n/), where);
  expect(await running.ended).toMatchObject({ code: 0, stdout: 'Done.\n' });
  expect(paid).toEqual(['ann']);

  const { stdout } = await delegate(['watch', id, '--json', ...scope], where);
  const events = stdout.match(/.+/g)!.map((line) => JSON.parse(line));
  const answers = events.filter(({ type }) => type === 'subagent_answer');
  expect(answers).toMatchObject([{ by: 'bea' }, { outcome: 'denied', text: 'No.' }, { text: 'TEXT' }]);
  const resumed = await delegate(['watch', id, '--after', answers[0].cursor, ...scope], where);
  expect(resumed.stdout).toMatch(/^Finished pay\n.*Denied: pay.*\nDone\.\n$/s);
  expect(resumed.stderr).not.toContain('To deny it');
});
