import type { LanguageModelV3CallOptions } from '@ai-sdk/provider';
import type { ModelSettings, ToolSpec } from '../../core/agent.js';
import { type CacheMarks, withCacheMarks } from './cache-marks.js';
import type { SentMessage } from './choose-pictures.js';
import type { PictureData } from './picture-data.js';
import { toPrompt } from './prompt.js';
import { apiOf } from './provider-api.js';
import { wireName } from './wire-name.js';

export interface ModelRequest {
  messages: SentMessage[];
  tools: Pick<ToolSpec, 'name' | 'description' | 'input_schema'>[];
  tool_choice: 'auto' | 'none';
  settings: ModelSettings;
  /** Calls of the transcript that `messages` leaves out. A new call may not take one of their IDs. */
  earlierCallIds?: string[];
  /** The default is Anthropic's form. */
  cacheMarks?: CacheMarks;
  /** The bytes of the messages' pictures. */
  pictureData?: PictureData;
}

/** Converts a request to the AI SDK's call options. `provider` is the model's label, such as `openai.responses`. */
export function toCallOptions(provider: string, request: ModelRequest): LanguageModelV3CallOptions {
  const { max_output_tokens, temperature, provider_options } = request.settings;
  const api = apiOf(provider);
  const isResponsesApi = api === 'responses';
  // A continued transcript may hold another provider's call IDs. These APIs refuse unusual IDs, while others
  // need their own back unchanged.
  const checksIds = isResponsesApi || api === 'bedrock' || provider.includes('anthropic');
  const callId = checksIds ? wireName : (id: string) => id;
  // The tools stay declared under tool choice `none`: the transcript's calls refer to them, and so does the cache.
  const tools = request.tools.map((tool) => ({
    type: 'function' as const,
    name: wireName(tool.name),
    description: tool.description,
    inputSchema: tool.input_schema,
    // By default the Responses API makes a schema strict, and every optional argument required.
    ...(isResponsesApi && { strict: false }),
  }));
  return {
    prompt: withCacheMarks(
      toPrompt(request.messages, callId, request.pictureData),
      request.cacheMarks ?? 'anthropic',
    ),
    tools: tools.length > 0 ? tools : undefined,
    toolChoice: { type: request.tool_choice },
    maxOutputTokens: max_output_tokens,
    temperature,
    providerOptions: isResponsesApi ? withoutStorage(provider_options) : provider_options,
  };
}

/** With storage on, the SDK sends references to state kept at OpenAI in place of the transcript. */
function withoutStorage(options: ModelSettings['provider_options']): ModelSettings['provider_options'] {
  return {
    ...options,
    openai: { ...options?.openai, store: false },
    ...(options?.azure && { azure: { ...options.azure, store: false } }),
  };
}
