import type { Grant } from '../../src/index.js';
import type { ToolConfig } from '../../src/worker/index.js';

/** A tool that needs nothing and says `ok`, unless `more` says otherwise. */
export const tool = (more: Partial<ToolConfig> = {}): ToolConfig => ({
  description: 'A tool.',
  inputSchema: { type: 'object' },
  capabilities: [],
  execute: () => Promise.resolve('ok'),
  ...more,
});

export const TOOLS = {
  browse: tool({ capabilities: ['arbitrary-egress'], taints: true, idempotent: true }),
  post: tool({ capabilities: ['mutate-external'] }),
  mail: tool({ capabilities: ['mutate-external'], requiresApproval: true }),
};

export const MAIL_GRANT: Grant = {
  tool: 'mail',
  covered: ['mutate-external', 'approval'],
  grant_ref: 'bob-only',
  args_schema: { required: ['to'], properties: { to: { const: 'bob' } } },
};
