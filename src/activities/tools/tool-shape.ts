import type { ToolSpec } from '../../core/agent.js';
import { classify } from '../../core/capabilities.js';
import type { JsonObject } from '../../core/text/json.js';
import type { OpenWorkspace } from './open-workspace.js';

export interface WorkspaceContext {
  workspace: OpenWorkspace;
  resultBytes: number;
  signal: AbortSignal;
  /** Gives a text as the model sees it, with a marker in place of each of the worker's own secrets. */
  hideSecrets: (text: string) => string;
}

export interface WorkspaceTool {
  spec: ToolSpec;
  /** A `ToolError` goes back to the model. */
  run(args: JsonObject, context: WorkspaceContext): Promise<string>;
}

/** Every history holds these specs, so their words are few. */
export function workspaceSpec(spec: {
  name: string;
  capability: 'local-read' | 'local-write';
  description: string;
  properties: JsonObject;
  required: string[];
}): ToolSpec {
  const { name, capability, description, properties, required } = spec;
  return {
    name,
    description,
    input_schema: { type: 'object', properties, required },
    kind: 'workspace',
    ...classify({ capabilities: [capability], idempotent: true }),
  };
}
