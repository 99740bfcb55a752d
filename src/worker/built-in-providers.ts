import { isObject } from '../core/text/json.js';
import type { ModelProvider } from './config/define.js';

interface BuiltInProvider {
  keyVariables: string[];
  urlVariable?: string;
  load(): Promise<(settings: Settings) => ModelProvider>;
}

interface Settings {
  baseURL?: string;
  apiKey: string;
  headers?: Record<string, string>;
  fetch: typeof fetch;
}

/** The providers with a wire format of their own. Any other name is an OpenAI-compatible server. */
export const BUILT_IN_PROVIDERS = new Map<string, BuiltInProvider>([
  [
    'anthropic',
    {
      keyVariables: ['ANTHROPIC_API_KEY'],
      urlVariable: 'ANTHROPIC_BASE_URL',
      async load() {
        const { createAnthropic } = await import('@ai-sdk/anthropic');
        return (settings) => createAnthropic({ ...settings, fetch: addingVersion(settings.fetch) });
      },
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

/**
 * Anthropic's own tools add `/v1` to a base URL, and the AI SDK expects it to be there. So it is added where
 * it is missing, except for a gateway that turns out to answer only without it.
 */
function addingVersion(send: typeof fetch): typeof fetch {
  let isUnversioned = false;
  return async (url, init) => {
    if (isUnversioned || typeof url !== 'string' || url.endsWith('/v1/messages')) return send(url, init);
    const versioned = await send(url.replace(/\/messages$/, '/v1/messages'), init);
    if (versioned.status !== 404) return versioned;
    const asGiven = await send(url, init);
    isUnversioned ||= asGiven.ok;
    const [kept, dropped] = asGiven.status === 404 ? [versioned, asGiven] : [asGiven, versioned];
    await dropped.body?.cancel();
    return kept;
  };
}

export function isModelProvider(value: unknown): value is ModelProvider {
  const canHaveMethods = isObject(value) || typeof value === 'function';
  return canHaveMethods && 'languageModel' in value && typeof value.languageModel === 'function';
}
