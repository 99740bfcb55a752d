import type { Ask } from '../stored/request.js';
import { isDeeperThan } from '../text/json.js';
import { byteLength, jsonBytes } from '../text/text.js';
import type { Limits } from './limits.js';

/**
 * Why a call is too large, if it is. A schema's depth is checked first, because measuring a very deep one
 * overflows the stack.
 */
export function whyTooLarge({ task, context, result_schema }: Ask, limits: Limits): string | undefined {
  const { taskBytes, schemaBytes, schemaDepth } = limits;
  if (task.length + context.length > taskBytes || byteLength(task) + byteLength(context) > taskBytes) {
    return `The task and context together are over the limit of ${taskBytes} bytes. Share long material as files.`;
  }
  if (isDeeperThan(result_schema, schemaDepth)) {
    return `result_schema is nested deeper than the limit of ${schemaDepth}. Flatten it, or use $ref.`;
  }
  if (result_schema && jsonBytes(result_schema) > schemaBytes) {
    return `result_schema is over the limit of ${schemaBytes} bytes. Shorten it.`;
  }
  return undefined;
}
