import type { Deployment } from '../activities/deployment.js';
import type { ModelInfo } from '../core/agent.js';

/** What the configuration says of a model, laid over the bundled table. The table is loaded on first use. */
export function modelInfoSource(configured: Map<string, ModelInfo>): Deployment['modelInfo'] {
  const known = new Map<string, Promise<ModelInfo | undefined>>();

  async function describe(provider: string, model: string): Promise<ModelInfo | undefined> {
    const info = { ...(await fromTable(provider, model)), ...configured.get(`${provider}/${model}`) };
    return Object.keys(info).length > 0 ? info : undefined;
  }

  return (provider, model) => {
    const key = `${provider}/${model}`;
    const info = known.get(key) ?? describe(provider, model);
    known.set(key, info);
    return info;
  };
}

/** Only by the provider's own name: on another server, a model of the same name has another window and price. */
async function fromTable(providerId: string, model: string): Promise<ModelInfo> {
  if (providerId === 'local') return {};
  const { calcPrice } = await import('@pydantic/genai-prices');
  const found = calcPrice({}, model, { providerId });
  // The lowest tier, where the price rises with the size of the request.
  const price = (key: string): number | undefined => {
    const value = found?.model_price[key];
    return typeof value === 'object' ? value.base : value;
  };
  const info = {
    context_window: found?.model.context_window,
    input_usd: price('input_mtok'),
    output_usd: price('output_mtok'),
    cache_read_usd: price('cache_read_mtok'),
    cache_write_usd: price('cache_write_mtok'),
  };
  return Object.fromEntries(Object.entries(info).filter(([, value]) => value !== undefined));
}
