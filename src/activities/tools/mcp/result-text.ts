import type { CallToolResult } from '@modelcontextprotocol/client';

/** A tool's result as text. What is not text is named, so that the model knows it was there. */
export function resultText({ content, structuredContent }: CallToolResult): string {
  if (!content.length && structuredContent !== undefined) return JSON.stringify(structuredContent);
  return content
    .map((block) => {
      switch (block.type) {
        case 'text':
          return block.text;
        case 'resource':
          return 'text' in block.resource
            ? block.resource.text
            : `[binary resource ${block.resource.uri}, not shown]`;
        case 'resource_link':
          return `[resource ${block.name}: ${block.uri}]`;
        default:
          return `[${block.type} of type ${block.mimeType}, not shown]`;
      }
    })
    .join('\n');
}
