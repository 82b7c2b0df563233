export { checkModel } from './check-model.js'
export { check, envelopesIn } from './check.js'
export { examine, type Finding } from './doctor.js'
export { init } from './init.js'
