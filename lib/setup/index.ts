export { checkModel } from './check-model.js'
export { check, envelopesIn } from './check.js'
export { checkMachine, type Finding } from './doctor.js'
export { init } from './init.js'
