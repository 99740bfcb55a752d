import { expect, it } from 'vitest';
import { delegateOptionsSchema } from '../../../src/client/arguments.js';
import { createRoutes } from '../../../src/frontends/http/routes/index.js';
import { REQUESTS } from '../../../src/frontends/http/schemas.js';
import { CALL, DOCUMENT } from './api.js';

it('documents every route that is served', () => {
  const served = createRoutes().routes.map(
    ({ method, path }) => `${method} ${path.replace(/:(\w+)({.*})?/g, '{$1}')}`,
  );
  const documented = Object.entries<object>(DOCUMENT.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect(new Set(documented)).toEqual(new Set([...served, 'GET /healthz']));
});

it('has a target for every reference', () => {
  for (const [, pointer] of JSON.stringify(DOCUMENT).matchAll(/"\$ref":"#\/(.*?)"/g)) {
    expect(DOCUMENT).toHaveProperty(pointer!.split('/'));
  }
});

it("has no pattern with a Unicode class, which Python's re refuses", () => {
  expect(JSON.stringify(DOCUMENT)).not.toMatch(/\\p{/i);
});

it.each(['StartRequest', 'ToolCallRequest'])('gives %s every host option but the folder', (name) => {
  const fields = Object.keys(DOCUMENT.components.schemas[name].properties);
  const camelCased = fields.map((field) => field.replace(/_(.)/g, (_, letter) => letter.toUpperCase()));
  const missing = Object.keys(delegateOptionsSchema.shape).filter((option) => !camelCased.includes(option));
  expect(missing).toEqual(['workspace']);
});

it("turns a request's names into the library's, and leaves the host's own data alone", () => {
  const grant = { tool: 'mail', covered: [], grant_ref: 'g', args_schema: { minLength: null } };
  const same = { ...CALL, timeout_seconds: 5, metadata: { order_id: null, userId: 1 } };
  const sent = {
    ...same,
    turn_id: 't',
    notify: null,
    attended: { timeout_seconds: 9 },
    grants: [{ ...grant, agent: null }],
  };
  expect(REQUESTS.StartRequest.parse(sent)).toStrictEqual({
    ...same,
    turnId: 't',
    attended: { timeoutSeconds: 9 },
    grants: [grant],
  });
});
