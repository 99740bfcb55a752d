import type {
  LanguageModelV2,
  LanguageModelV2FinishReason,
  LanguageModelV2StreamPart,
  LanguageModelV2Usage,
  LanguageModelV3,
  LanguageModelV3FinishReason,
  LanguageModelV3StreamPart,
  LanguageModelV3Usage,
} from '@ai-sdk/provider';
import { DelegateError } from '../core/errors.js';
import { isObject } from '../core/text/json.js';

/** A provider's model, for streaming text, reasoning and function calls by specification v3. */
export function asLanguageModel(model: unknown, name: string): LanguageModelV3 {
  const version = isObject(model) ? model.specificationVersion : undefined;
  // v4 differs only in files and in parts that it adds, none of which a worker agent sends or reads.
  if (version === 'v3' || version === 'v4') return model as LanguageModelV3;
  if (version === 'v2') return fromV2(model as LanguageModelV2);
  const found =
    typeof version === 'string' ? `follows specification ${version}` : 'is no AI SDK language model';
  throw new DelegateError('not_configured', `${name} ${found}. Use a provider made for AI SDK 5, 6 or 7.`);
}

type V2Options = Parameters<LanguageModelV2['doStream']>[0];

function fromV2(model: LanguageModelV2): LanguageModelV3 {
  return {
    specificationVersion: 'v3',
    provider: model.provider,
    modelId: model.modelId,
    supportedUrls: {},
    doGenerate: () => Promise.reject(new Error('A v2 model is adapted for streaming only.')),
    async doStream(options) {
      const { stream, ...rest } = await model.doStream(options as V2Options);
      const parts = new TransformStream<LanguageModelV2StreamPart, LanguageModelV3StreamPart>({
        transform: (part, controller) => controller.enqueue(partFromV2(part, model.provider)),
      });
      return { ...rest, stream: stream.pipeThrough(parts) };
    },
  };
}

function partFromV2(part: LanguageModelV2StreamPart, provider: string): LanguageModelV3StreamPart {
  if (part.type !== 'finish') return part as LanguageModelV3StreamPart;
  const written = part.providerMetadata?.anthropic?.cacheCreationInputTokens;
  const usage = usageFromV2(part.usage, provider, typeof written === 'number' ? written : 0);
  return { ...part, finishReason: reasonFromV2(part.finishReason), usage };
}

/** `unknown` means that the provider gave no reason, which v3 says with no raw one. */
function reasonFromV2(reason: LanguageModelV2FinishReason): LanguageModelV3FinishReason {
  return reason === 'unknown' ? { unified: 'other', raw: undefined } : { unified: reason, raw: reason };
}

/** v3 totals include cached and reasoning tokens. Under v2, Anthropic counts the first apart, and Google the second. */
function usageFromV2(
  usage: LanguageModelV2Usage,
  provider: string,
  cacheWrite: number,
): LanguageModelV3Usage {
  const {
    inputTokens = 0,
    outputTokens = 0,
    cachedInputTokens: cacheRead = 0,
    reasoningTokens: reasoning = 0,
  } = usage;
  const input = provider.includes('anthropic') ? inputTokens + cacheRead + cacheWrite : inputTokens;
  const output = provider.startsWith('google') ? outputTokens + reasoning : outputTokens;
  return {
    inputTokens: { total: input, noCache: undefined, cacheRead, cacheWrite },
    outputTokens: { total: output, text: undefined, reasoning },
  };
}
