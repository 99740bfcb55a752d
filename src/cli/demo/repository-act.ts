import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { preview } from '../../core/text/text.js';
import { appliedText, messageText } from '../output/format.js';
import { finished, SCOPE } from './crash-act.js';
import { quoteBlock, say, scene, verify } from './narrator.js';
import type { Stage } from './stage.js';

const TASK = 'The tests fail. Run them with `bash test.sh`, and fix the code.';

/** It is written for the shell, because every sandbox has one. */
const PROJECT = {
  '.gitignore': '.env\n',
  '.env': 'API_KEY=not-for-agents\n',
  'greet.sh': 'greet() {\n  echo "Helo, $1!"\n}\n',
  'test.sh': `source ./greet.sh
actual=$(greet Ada)
if [ "$actual" != 'Hello, Ada!' ]; then
  echo "FAIL greet.sh: expected \\"Hello, Ada!\\", got \\"$actual\\""
  exit 1
fi
echo 'PASS greet.sh'
`,
};

/** A worker agent fixes a failing test in a sandbox, and the host applies its change. */
export async function repositoryAct(stage: Stage): Promise<void> {
  const { kind, problems } = stage.sandbox;
  await scene('8. An agent fixes a failing test');
  if (kind === undefined) {
    say(`This is left out, because no sandbox can run here. ${preview(problems[0] ?? '', 300)}`);
    return;
  }

  const workspace = join(stage.folder, 'project');
  mkdirSync(workspace);
  for (const [name, text] of Object.entries(PROJECT)) writeFileSync(join(workspace, name), text);
  const chat = (await stage.newHost()).scope({ ...SCOPE, sessionId: 'session-2' });
  say(`To "coder", whose Bash runs in the ${kind} sandbox: ${TASK}`);
  const { delegation_id: id } = await chat.delegate(
    { target_agent_id: 'coder', task: TASK, share_in: ['.'] },
    { workspace, turnId: 'turn-3', toolCallId: 'call_3' },
  );
  await finished(chat, id);
  const steps = (await chat.transcript(id)).filter(({ role }) => role === 'assistant' || role === 'tool');
  quoteBlock(steps.map(messageText).join('\n'));
  verify(!(await chat.record(id)).seeded_paths.includes('.env'), 'The .env that git ignores was not shared.');

  await scene('9. The change comes back');
  const diff = await chat.diff(id);
  if (stage.model !== undefined && diff === '') {
    say('This model changed no file.');
    return;
  }
  say('`delegate diff` prints it as a patch:');
  quoteBlock(diff.trimEnd());
  say('`delegate apply` applies it to the project, unless somebody has edited those files meanwhile:');
  quoteBlock(appliedText(await chat.apply(id, workspace)));
  say(stage.links.delegation(id), 'dim');
  if (stage.model !== undefined) return;
  const passed = steps.some((step) => step.role === 'tool' && step.text.includes('PASS greet.sh'));
  const isFixed = readFileSync(join(workspace, 'greet.sh'), 'utf8').includes('Hello');
  verify(passed && isFixed, "The test passed in the sandbox, and the fix is in the host's folder.");
}
