import type { LanguageModelV3CallOptions, LanguageModelV3Message } from '@ai-sdk/provider';
import type { ModelSettings, ToolSpec } from '../../core/agent.js';
import type { Message } from '../../core/stored/message.js';
import { toPrompt } from './prompt.js';
import { wireName } from './wire-name.js';

export interface ModelRequest {
  messages: Message[];
  tools: Pick<ToolSpec, 'name' | 'description' | 'input_schema'>[];
  tool_choice: 'auto' | 'none';
  settings: ModelSettings;
}

/** What an SDK model is called with. `provider` is the model's own label, such as `openai.responses`. */
export function toCallOptions(provider: string, request: ModelRequest): LanguageModelV3CallOptions {
  const { max_output_tokens, temperature, provider_options } = request.settings;
  const isResponsesApi = provider.endsWith('.responses');
  // A continued transcript may hold another provider's call IDs. These two refuse odd ones; others need theirs back as given.
  const callId = isResponsesApi || provider.includes('anthropic') ? wireName : (id: string) => id;
  // The tools stay declared under tool choice `none`: the transcript's calls refer to them, and so does the cache.
  const tools = request.tools.map((tool) => ({
    type: 'function' as const,
    name: wireName(tool.name),
    description: tool.description,
    inputSchema: tool.input_schema,
    // Left unsaid, the Responses API makes a schema strict, and every optional argument required.
    ...(isResponsesApi && { strict: false }),
  }));
  return {
    prompt: withCacheMarks(toPrompt(request.messages, callId)),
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

/**
 * Anthropic caches only up to a mark. The instructions are shared by an agent's delegations, and the end is
 * read by the next step. The previous end is marked again because Anthropic looks back only 20 blocks.
 */
function withCacheMarks(prompt: LanguageModelV3Message[]): LanguageModelV3Message[] {
  const lastOf = (role: string) => prompt.findLastIndex((message) => message.role === role);
  const marked = [lastOf('system'), lastOf('assistant') - 1, prompt.length - 1];
  const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral' } } };
  return prompt.map((message, index) => (marked.includes(index) ? { ...message, providerOptions } : message));
}
