import { OpenAPIHono } from '@hono/zod-openapi';
import { describeIssues } from '../../../client/arguments.js';
import type { Api, ApiEnv } from '../admit.js';
import { HttpError } from '../errors.js';
import { addControl } from './control.js';
import { addEvents } from './events.js';
import { addReads } from './reads.js';
import { addRequests } from './requests.js';
import { addStart } from './start.js';
import { addTool } from './tool.js';

/** Everything under `/v1`. Each route is a thin adapter over the chat that `admit` has given the request. */
export function createRoutes(): Api {
  const api = new OpenAPIHono<ApiEnv>({
    defaultHook(result) {
      if (!result.success) {
        throw new HttpError(400, `Invalid ${result.target}. ${describeIssues(result.error)}`);
      }
    },
  });
  for (const add of [addStart, addReads, addEvents, addControl, addRequests, addTool]) add(api);
  return api;
}
