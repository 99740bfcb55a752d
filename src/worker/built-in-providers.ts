import { isObject } from '../core/text/json.js';
import type { ModelProvider } from './config/define.js';

interface BuiltInProvider {
  keyVariables: string[];
  urlVariable?: string;
  load(): Promise<
    (settings: { baseURL?: string; apiKey: string; headers?: Record<string, string> }) => ModelProvider
  >;
}

/** The providers with a wire format of their own. Any other name is an OpenAI-compatible server. */
export const BUILT_IN_PROVIDERS = new Map<string, BuiltInProvider>([
  [
    'anthropic',
    {
      keyVariables: ['ANTHROPIC_API_KEY'],
      urlVariable: 'ANTHROPIC_BASE_URL',
      load: async () => (await import('@ai-sdk/anthropic')).createAnthropic,
    },
  ],
  [
    'openai',
    {
      keyVariables: ['OPENAI_API_KEY'],
      urlVariable: 'OPENAI_BASE_URL',
      load: async () => (await import('@ai-sdk/openai')).createOpenAI,
    },
  ],
  [
    'google',
    {
      keyVariables: ['GOOGLE_GENERATIVE_AI_API_KEY', 'GEMINI_API_KEY'],
      load: async () => (await import('@ai-sdk/google')).createGoogleGenerativeAI,
    },
  ],
]);

export function isModelProvider(value: unknown): value is ModelProvider {
  const canHaveMethods = isObject(value) || typeof value === 'function';
  return canHaveMethods && 'languageModel' in value && typeof value.languageModel === 'function';
}
