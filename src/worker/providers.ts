import { LRUCache } from 'lru-cache';
import type { CallerContext, Deployment } from '../activities/deployment.js';
import { joiningFetch } from '../activities/model/joining-fetch.js';
import { DelegateError, messageOf } from '../core/errors.js';
import { isObject } from '../core/text/json.js';
import { quote } from '../core/text/text.js';
import { BUILT_IN_PROVIDERS, isModelProvider } from './built-in-providers.js';
import type { Endpoint, ModelProvider, ProviderFactory } from './config/define.js';
import { addressFault } from './config/http-address.js';
import type { ProviderEntry } from './config/provider-entries.js';
import { asLanguageModel } from './language-model.js';
import type { Secrets } from './secrets.js';

/** A provider's package is loaded by the first call that needs it. */
export function modelSource(providers: Map<string, ProviderEntry>, secrets: Secrets): Deployment['model'] {
  // Making a model compiles its SDK's schemas, which costs more than a call to it.
  const endpointModels = new LRUCache<string, { model: unknown }>({ max: 256 });
  async function modelAt(name: string, endpoint: Endpoint, modelId: string): Promise<unknown> {
    secrets.learn(endpoint);
    const key = JSON.stringify([name, modelId, endpoint.baseUrl, endpoint.apiKey, endpoint.headers]);
    const made = endpointModels.get(key) ?? {
      model: findModel(name, await connect(name, endpoint), modelId),
    };
    endpointModels.set(key, made);
    return made.model;
  }

  // What a model has refused is remembered on its object, so each call must get the same one.
  const ownModels = new WeakMap<ModelProvider, Map<string, unknown>>();
  function modelOf(name: string, provider: ModelProvider, modelId: string): unknown {
    const models = ownModels.get(provider) ?? new Map<string, unknown>();
    if (!models.has(modelId)) {
      ownModels.set(provider, models.set(modelId, findModel(name, provider, modelId)));
    }
    return models.get(modelId);
  }

  return async (name, modelId, caller) => {
    const entry = providers.get(name) ?? { needs: 'Add it under providers.' };
    if ('needs' in entry) throw notConfigured(name, `is not set up on this worker. ${entry.needs}`);

    let { provider } = entry;
    if (typeof provider === 'function' && !isModelProvider(provider)) {
      provider = await callFactory(name, provider, caller);
    }
    const model = isModelProvider(provider)
      ? modelOf(name, provider, modelId)
      : await modelAt(name, provider, modelId);
    secrets.learn({ headers: await headersOf(model) });
    return asLanguageModel(model, `The model ${quote(`${name}/${modelId}`)}`);
  };
}

/** What the factory throws is passed on: a key store that is down may be back for the next attempt. */
async function callFactory(
  name: string,
  factory: ProviderFactory,
  { scope, metadata }: CallerContext,
): Promise<Endpoint | ModelProvider> {
  const made: unknown = await factory({ scope, metadata });
  if (isModelProvider(made)) return made;
  const { baseUrl, apiKey } = isObject(made) ? made : {};
  // A tenant with no key of its own must not be served on the operator's.
  if (
    typeof baseUrl !== 'string' &&
    !(BUILT_IN_PROVIDERS.has(name) && typeof apiKey === 'string' && apiKey)
  ) {
    const cause = `gave neither an AI SDK provider nor { baseUrl, apiKey } for the tenant ${quote(scope.tenantId)}.`;
    throw notConfigured(name, cause);
  }
  const fault = typeof baseUrl === 'string' && addressFault(baseUrl);
  if (fault) throw notConfigured(name, `gave a baseUrl that ${fault}`);
  return made as Endpoint;
}

async function connect(
  name: string,
  { baseUrl: baseURL, apiKey, headers }: Endpoint,
): Promise<ModelProvider> {
  const builtIn = BUILT_IN_PROVIDERS.get(name);
  // With no key at all, the SDK would read one from the environment.
  if (builtIn) {
    return (await builtIn.load())({ baseURL, apiKey: apiKey || 'none', headers, fetch: joiningFetch });
  }
  const { chatProvider } = await import('../activities/model/chat-provider.js');
  return chatProvider({ name, baseURL: baseURL ?? '', apiKey, headers });
}

function findModel(name: string, provider: ModelProvider, modelId: string): unknown {
  try {
    return provider.languageModel(modelId);
  } catch (error) {
    throw notConfigured(name, `has no model ${quote(modelId)}: ${messageOf(error)}`);
  }
}

/**
 * The key of a ready-made provider is in no public field, but the AI SDK's own models keep a function that
 * makes their headers. A model of another make yields nothing, and one with no key fails at its call.
 */
async function headersOf(model: unknown): Promise<Record<string, string>> {
  const make = isObject(model) && isObject(model.config) ? model.config.headers : undefined;
  try {
    const headers: unknown = typeof make === 'function' ? await (make as () => unknown)() : make;
    const members = Object.entries(isObject(headers) ? headers : {});
    return Object.fromEntries(
      members.filter((member): member is [string, string] => typeof member[1] === 'string'),
    );
  } catch {
    return {};
  }
}

function notConfigured(provider: string, cause: string): DelegateError {
  return new DelegateError('not_configured', `The provider ${quote(provider)} ${cause}`);
}
