import type { Tool } from '@modelcontextprotocol/client';
import { type Classification, classify, type Declaration } from '../../../core/capabilities.js';
import type { McpEntry } from './entry.js';

/** In order of precedence: the entry's settings for the tool, its settings for the server, and trusted annotations. */
export function classifyTool(
  entry: McpEntry,
  { name, annotations }: Pick<Tool, 'name' | 'annotations'>,
): Classification {
  const hinted = entry.trustAnnotations ? fromAnnotations(annotations) : {};
  return classify({ ...hinted, ...entry.declaration, ...entry.byTool.get(name) });
}

/** A hint that is absent has the protocol's default, which is the worse case. With no hints, nothing is declared. */
function fromAnnotations(annotations: Tool['annotations'] = {}): Declaration {
  const { readOnlyHint, destructiveHint, idempotentHint, openWorldHint } = annotations;
  if ((readOnlyHint ?? destructiveHint ?? idempotentHint ?? openWorldHint) === undefined) return {};
  const isOpen = openWorldHint ?? true;
  return {
    capabilities: [
      readOnlyHint ? 'fixed-connector-read' : 'mutate-external',
      ...(isOpen ? (['arbitrary-egress'] as const) : []),
    ],
    taints: isOpen,
    requiresApproval: !readOnlyHint && (destructiveHint ?? true),
    idempotent: readOnlyHint === true || idempotentHint === true,
  };
}
