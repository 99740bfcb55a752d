/** The API that a model speaks. `other` is any SDK that needs nothing special. */
export type ProviderApi = 'chat' | 'responses' | 'anthropic' | 'bedrock' | 'google' | 'other';

/** `provider` is the model's own label, such as `openai.responses` or `vertex.anthropic.messages`. */
export function apiOf(provider: string): ProviderApi {
  if (provider === 'google.vertex.chat') return 'google';
  if (provider.endsWith('.chat')) return 'chat';
  if (provider.endsWith('.responses')) return 'responses';
  if (provider.includes('anthropic')) return 'anthropic';
  if (provider === 'amazon-bedrock') return 'bedrock';
  return provider.startsWith('google') ? 'google' : 'other';
}
