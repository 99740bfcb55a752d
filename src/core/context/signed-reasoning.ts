import type { ReplyPart } from '../stored/message.js';
import { isObject, type Json, type JsonObject } from '../text/json.js';

/** Where the SDKs of Anthropic, Bedrock and OpenAI keep a signature or encrypted reasoning. */
const SIGNATURE_KEYS = ['signature', 'redactedData', 'redactedContent', 'reasoningEncryptedContent'];

/**
 * A reply without the reasoning that its provider has bound to the system prompt, the tools and the earlier
 * messages. The provider refuses such reasoning once any of those has changed. A reply that has none is
 * returned as it is.
 *
 * Gemini's thought signatures stay: Gemini refuses a recent tool call that comes back without its signature.
 */
export function withoutSignedReasoning(parts: ReplyPart[]): ReplyPart[] {
  if (!parts.some(isSigned)) return parts;
  return parts.filter((part) => part.type !== 'reasoning' || !isSigned(part)).map(withoutLinksToReasoning);
}

function isSigned({ type, provider_metadata = {} }: ReplyPart): boolean {
  // OpenAI splits one item into several parts, and only the last may hold the encrypted content.
  const keys = type === 'reasoning' ? [...SIGNATURE_KEYS, 'itemId'] : [];
  return Object.values(provider_metadata).some(
    (metadata) => keys.some((key) => metadata[key]) || hasSignedDetails(metadata.reasoning_details),
  );
}

/** A gateway passes on the reasoning of every provider as `reasoning_details`, signed or not. */
function hasSignedDetails(details: Json | undefined): boolean {
  const isGemini = (format: unknown) => typeof format === 'string' && format.startsWith('google');
  return [details]
    .flat()
    .some(
      (detail) => isObject(detail) && Boolean(detail.signature ?? detail.data) && !isGemini(detail.format),
    );
}

/**
 * Removes references to dropped reasoning. OpenAI refuses an item's ID without the reasoning that led to it, and
 * OpenRouter's SDK repeats the reasoning details on calls.
 */
function withoutLinksToReasoning(part: ReplyPart): ReplyPart {
  if (!part.provider_metadata) return part;
  const unlinked = Object.entries(part.provider_metadata).map(
    ([provider, { itemId, reasoning_details, ...rest }]): [string, JsonObject] => [provider, rest],
  );
  return { ...part, provider_metadata: Object.fromEntries(unlinked) };
}
