import { afterEach, expect, it, vi } from 'vitest';
import { setUp } from '../support/harness.js';
import { serve } from '../support/loopback-server.js';

afterEach(() => vi.unstubAllEnvs());

const write = { tool: 'Write', args: { file_path: 'notes.md', content: 'Notes' } };

it.each([
  ['is full', 507, 'XMinioStorageFull', /full/],
  ['stays away', 503, 'ServiceUnavailable', /s3:\/\/bucket/],
])(
  'tells the model and the caller that a write failed because the store %s',
  async (_, status, code, cause) => {
    const { url } = await serve((request, response) => {
      request.resume().on('end', () => response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`));
    });
    const env = {
      AWS_ENDPOINT_URL_S3: url,
      AWS_ACCESS_KEY_ID: 'id',
      AWS_SECRET_ACCESS_KEY: 'secret',
      AWS_REGION: 'us-east-1',
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const { run, model } = await setUp(
      // The first write is a local activity, and the nine that follow are a regular one.
      ({ task, step }) =>
        step === 1 ? { calls: Array(Number(task)).fill(write) } : 'It could not be saved.',
      // The first back-off alone is longer than an outage may take.
      { store: 's3://bucket/prefix', limits: { retryInitialSeconds: 60, timeoutSeconds: 80 } },
    );

    for (const task of ['1', '9']) {
      const delegation = await run({ task });
      expect(delegation).toMatchObject({
        status: 'completed',
        outputs: [],
        progress: { tool_errors: Number(task) },
      });
      expect(delegation.warnings).toContainEqual(expect.stringMatching(cause));
      const [result] = model.requests.at(-1)!.toolResults;
      expect(result.text).toMatch(cause);
      expect(result.text).not.toContain('may or may not');
    }
  },
);
