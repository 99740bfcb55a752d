import { serveParent } from '../worker-child.js';

await serveParent();
