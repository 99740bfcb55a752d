import { createAnthropic } from '@ai-sdk/anthropic';
import { createGoogleGenerativeAI } from '@ai-sdk/google';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import type { LanguageModelV3 } from '@ai-sdk/provider';
import type { WireName } from './provider-server.js';

export const WIRE_NAMES: WireName[] = ['openai-compatible', 'openai', 'anthropic', 'google'];

/** A reasoning model of the real SDK for a wire format, pointed at a provider server. */
export function wireModel(wire: WireName, baseURL: string, apiKey = 'test-key'): LanguageModelV3 {
  const settings = { baseURL, apiKey };
  switch (wire) {
    case 'openai-compatible':
      return createOpenAICompatible({ ...settings, name: 'local', includeUsage: true })('qwen3');
    case 'openai':
      return createOpenAI(settings)('gpt-5');
    case 'anthropic':
      return createAnthropic(settings)('claude-sonnet-4-5');
    case 'google':
      return createGoogleGenerativeAI(settings)('gemini-3-pro-preview');
  }
}
