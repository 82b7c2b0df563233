export { exportRun } from './export.js'
export { serve } from './server.js'
