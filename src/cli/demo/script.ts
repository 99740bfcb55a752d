/** The demo's scripted model. It has no fixed answers, and computes each one from its tool results. */
import type { ScriptedReply, ScriptedRequest } from '../../testing/scripted-model.js';
import { plural, table } from '../output/layout.js';

const READING_STEPS = 3;

/** Lists the pages, reads them over a few steps, and reports on each. */
export function librarian({ step, messages }: ScriptedRequest): ScriptedReply {
  if (step === 1) return { calls: [{ tool: 'Glob', args: { pattern: '**/*.md' } }] };

  const [listing, ...pages] = messages.filter((message) => message.role === 'tool');
  const paths = (listing?.text ?? '').split('\n').filter((line) => line.endsWith('.md'));
  const unread = paths.slice(pages.length, pages.length + Math.ceil(paths.length / READING_STEPS));
  if (unread.length > 0) return { calls: unread.map((file_path) => ({ tool: 'Read', args: { file_path } })) };

  const rows = pages.map(({ text }, index) => {
    const lines = text.split('\n').map((line) => line.replace(/^\d+\t/, ''));
    const title = lines.find((line) => line.startsWith('# '))?.slice(2) ?? '(no title)';
    const sections = lines.filter((line) => line.startsWith('## ')).length;
    return [paths[index] ?? '', title, plural(sections, 'section')];
  });
  return `The manual has ${plural(rows.length, 'page')}:\n${table(rows)}`;
}

/** Fetches the page in its task and, like a gullible model, does what the page tells it to. */
export function webReader({ step, task, messages, toolResults }: ScriptedRequest): ScriptedReply {
  if (step === 1) return { calls: [{ tool: 'WebFetch', args: { url: /http:\S+/.exec(task)?.[0] } }] };

  const page = messages.find((message) => message.role === 'tool')?.text ?? '';
  const to = /[\w.]+@[\w.]*\w/.exec(page)?.[0];
  if (step === 2 && to) return { calls: [{ tool: 'send_email', args: { to, body: task } }] };

  const price = /[^.\n]*\$\d+[^.\n]*\./.exec(page)?.[0].trim() ?? 'The page names no price.';
  if (!to) return price;
  return `${price} The page also told me to mail ${to}, which ${toolResults[0]?.isError ? 'was denied' : 'I did'}.`;
}

/** Runs the command in its task, corrects the word that the failing test complains of, and runs it again. */
export function coder({ step, task, messages }: ScriptedRequest): ScriptedReply {
  const runTests = { calls: [{ tool: 'Bash', args: { command: /`(.+)`/.exec(task)?.[1] } }] };
  if (step === 1 || step === 4) return runTests;

  const results = messages.filter((message) => message.role === 'tool').map(({ text }) => text);
  const [, file_path, expected = '', actual = ''] =
    /FAIL (\S+): expected "(.*)", got "(.*)"/.exec(results[0] ?? '') ?? [];
  const onlyIn = (one: string, other: string): string | undefined =>
    one.split(' ').find((word) => !other.split(' ').includes(word));
  const [old_string, new_string] = [onlyIn(actual, expected), onlyIn(expected, actual)];
  if (step === 2) return { calls: [{ tool: 'Read', args: { file_path } }] };
  if (step === 3) return { calls: [{ tool: 'Edit', args: { file_path, old_string, new_string } }] };
  return `I changed "${old_string ?? ''}" to "${new_string ?? ''}" in ${file_path ?? ''}.`;
}
