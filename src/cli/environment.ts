import { fileURLToPath } from 'node:url';

const NO_PROFILES = fileURLToPath(new URL('./no-profiles.toml', import.meta.url));

/** For talking to an embedded server: a key, certificate or profile that is meant for another must not apply. */
export function forgetTemporalSettings(env: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(env)) {
    if (name.startsWith('TEMPORAL_') && name !== 'TEMPORAL_CLI_PATH') Reflect.deleteProperty(env, name);
  }
  env.TEMPORAL_CONFIG_FILE = NO_PROFILES;
}
