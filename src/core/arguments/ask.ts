import type { DelegateCall } from '../public-data.js';
import type { Ask } from '../stored/request.js';
import type { JsonObject } from '../text/json.js';

/** Converts a call to its stored form. An empty list of files or an empty schema is left out. */
export function toAsk(call: DelegateCall): Ask {
  const { target_agent_id, task, context = '', result_schema = {}, share_in = [], timeout_seconds } = call;
  return {
    target_agent_id,
    task,
    context,
    ...(Object.keys(result_schema).length > 0 && { result_schema: result_schema as JsonObject }),
    ...(share_in.length > 0 && { share_in }),
    ...(timeout_seconds !== undefined && { timeout_seconds }),
  };
}
