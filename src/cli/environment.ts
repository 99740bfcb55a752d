import { fileURLToPath } from 'node:url';

const NO_PROFILES = fileURLToPath(new URL('./no-profiles.toml', import.meta.url));

/**
 * Removes the `TEMPORAL_*` settings, so that a key, certificate or profile for another server is not used with the
 * embedded one.
 */
export function forgetTemporalSettings(env: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(env)) {
    if (name.startsWith('TEMPORAL_') && name !== 'TEMPORAL_CLI_PATH') Reflect.deleteProperty(env, name);
  }
  env.TEMPORAL_CONFIG_FILE = NO_PROFILES;
}
