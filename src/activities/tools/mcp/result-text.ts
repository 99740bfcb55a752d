import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult } from '@modelcontextprotocol/client';
import { isObject, parseJson } from '../../../core/text/json.js';
import { preview } from '../../../core/text/text.js';
import { violationsOf } from './tool-schemas.js';

const WRAPPER_KEY = /^(result|content|text|value|output)$/;

/** A tool's whole result as text. A note goes first, because a long result loses its end. */
export function resultText(result: CallToolResult, outputSchema?: unknown): string {
  const { content, structuredContent, isError } = result;
  const texts = content.map(blockText);
  const isShown = structuredContent === undefined || isRepeated(structuredContent, content, texts);
  const fault = isError || outputSchema === undefined ? '' : outputFault(structuredContent, outputSchema);
  return [
    ...(fault ? [`[The tool did run, but its result does not match its output schema: ${fault}]`] : []),
    ...texts,
    ...(isShown ? [] : [JSON.stringify(structuredContent)]),
  ].join('\n');
}

/** What is not text is named, so that the model knows it was there. */
function blockText(block: CallToolResult['content'][number]): string {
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
}

/** Servers also wrap a bare value, such as their text, in an object whose one key adds nothing to it. */
function isRepeated(structured: unknown, content: CallToolResult['content'], texts: string[]): boolean {
  const isWrapped = isObject(structured) && WRAPPER_KEY.test(Object.keys(structured).join());
  const values = isWrapped ? [structured, ...Object.values(structured)] : [structured];
  const shown = [content, texts, ...texts, ...texts.map(parseJson)];
  if (values.some((value) => shown.some((other) => isDeepStrictEqual(value, other)))) return true;
  return isObject(structured) && texts.join('').includes(JSON.stringify(structured));
}

function outputFault(structured: unknown, outputSchema: unknown): string {
  if (structured === undefined) return 'it has no structured content';
  return preview(violationsOf(outputSchema, structured).join('; '), 500);
}
