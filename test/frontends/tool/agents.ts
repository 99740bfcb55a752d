import type { ScriptedReply, ScriptedRequest } from '../../../src/testing/scripted-model.js';
import { agent, forever, setUp } from '../../support/harness.js';

export const CALL = { target_agent_id: 'researcher', task: 'Count.' };

/** Does what a word in the task says. */
function script({ task, step }: ScriptedRequest): ScriptedReply | Promise<never> {
  const first = (tool: string, args = {}) => (step === 1 ? { calls: [{ tool, args }] } : 'Done.');
  if (task.includes('Hang.')) return forever();
  if (task.includes('Browse.')) return first('browse');
  if (task.includes('Mail.')) return first('mail');
  if (task.includes('Write.')) return first('Write', { file_path: 'notes/a.md', content: 'A note.' });
  if (task.includes('Ramble.')) return '😀'.repeat(20_001);
  if (task.includes('Mumble.')) return '';
  return '{"n": 3}';
}

const stub = { description: 'A tool.', inputSchema: { type: 'object' }, execute: async () => 'ok' };

/** A worker whose `researcher` can read untrusted pages, send mail and write files. */
export function setUpAgents(limits = {}) {
  return setUp(script, {
    agents: [
      agent('researcher', {
        tools: ['browse', 'mail', 'Read', 'Write'],
        shareIn: { allow: ['docs/**'], maxFiles: 5, maxBytes: 1000 },
      }),
      agent('code-reviewer', { tools: [] }),
      agent('payroll', { callers: ['accountant'] }),
    ],
    tools: {
      browse: { ...stub, capabilities: ['fixed-connector-read'], taints: true },
      mail: { ...stub, capabilities: ['mutate-external'] },
    },
    limits,
  });
}
