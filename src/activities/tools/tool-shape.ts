import type { ToolSpec } from '../../core/agent.js';
import { classify } from '../../core/capabilities.js';
import type { ImageRef } from '../../core/stored/message.js';
import type { JsonObject } from '../../core/text/json.js';
import type { OpenWorkspace } from './open-workspace.js';

export interface WorkspaceContext {
  workspace: OpenWorkspace;
  resultBytes: number;
  signal: AbortSignal;
  /** Gives a text as the model sees it, with a marker in place of each of the worker's own secrets. */
  hideSecrets: (text: string) => string;
  /** A tool that is usually quick calls this before work that is not. It throws to have the calls run elsewhere. */
  beforeSlowWork?: () => void;
}

export interface ToolOutput {
  text: string;
  /** Already in the store. */
  images?: ImageRef[];
}

export interface WorkspaceTool {
  spec: ToolSpec;
  /** A `ToolError` goes back to the model. */
  run(args: JsonObject, context: WorkspaceContext): Promise<string | ToolOutput>;
}

/** Keep descriptions short, because these specs are stored in every delegation's history. */
export function workspaceSpec(spec: {
  name: string;
  capability: 'local-read' | 'local-write';
  description: string;
  properties: JsonObject;
  required: string[];
  quick?: true;
}): ToolSpec {
  const { name, capability, description, properties, required, quick } = spec;
  return {
    name,
    description,
    input_schema: { type: 'object', properties, required },
    kind: 'workspace',
    ...(quick && { quick }),
    ...classify({ capabilities: [capability], idempotent: true }),
  };
}
