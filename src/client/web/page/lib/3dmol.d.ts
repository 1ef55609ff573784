// The build puts the library itself at this address.
export * from "3dmol";
