// Lambda Cloud: machines that are rented by the hour.
export { lambdaBackend, rentalIdSchema } from './backend.js'
export { money } from './cost.js'
