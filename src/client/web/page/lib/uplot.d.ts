// The build puts the library itself at this address.
import uPlot from "uplot";
export default uPlot;
