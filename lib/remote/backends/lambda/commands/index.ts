// The commands that only Lambda Cloud has. They build on the generic ones, so the backend's index cannot export them.
export { listBills, type Bill } from './bills.js'
export { forgetRental } from './end.js'
export { reapMachines, terminateMachine } from './reap.js'
export { runOnRental, runRented, type RentedRunOptions } from './rented-run.js'
export { spawnMachine } from './spawn.js'
