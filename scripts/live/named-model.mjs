const BASE_URLS = {
  local: (env) => env.DELEGATE_BASE_URL,
  anthropic: (env) => (env.ANTHROPIC_BASE_URL || 'https://api.anthropic.com').replace(/(\/v1)?\/?$/, '/v1'),
  openai: (env) => env.OPENAI_BASE_URL || 'https://api.openai.com/v1',
  google: () => 'https://generativelanguage.googleapis.com/v1beta',
};

/** The model that `DELEGATE_MODEL` names, and the address at which a worker would look for it. */
export async function namedModel(env) {
  const model = env.DELEGATE_MODEL.trim();
  const provider = /^(\w+)\/./.exec(model)?.[1];
  if (!Object.hasOwn(BASE_URLS, provider)) {
    const providers = Object.keys(BASE_URLS).join(', ');
    throw new Error(`DELEGATE_MODEL must be provider/model, with one of these providers: ${providers}.`);
  }
  const baseUrl = BASE_URLS[provider](env);
  if (!URL.canParse(baseUrl)) {
    throw new Error(`${model} needs its server's URL. For a local one, set DELEGATE_BASE_URL.`);
  }
  const { host } = new URL(baseUrl);
  // A worker would try a server that is down until each run's deadline. Any status shows that it is up.
  await fetch(baseUrl, { method: 'HEAD', signal: AbortSignal.timeout(30_000) }).catch((cause) => {
    const advice = 'Start the server, or correct its URL. This check uses no HTTP proxy.';
    throw new Error(`${host} cannot be reached. ${advice}`, { cause });
  });
  return { description: `${model} at ${host}`, model, baseUrl };
}
