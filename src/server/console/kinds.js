// What sets some regions apart, and which views are offered.

export const isCluster = ({ spec }) => spec.type === "kubernetes";

const NOT_IN_A_CLUSTER = {
  images: "This region is a Kubernetes cluster. Its pods bring their own images.",
  hidden: "This region is a Kubernetes cluster, and hides nothing.",
  identities: "This region is a Kubernetes cluster. Only a cloud has identities.",
};

/** Why the region has no such view, if it has none. */
export function lack(region, view) {
  if (isCluster(region)) return NOT_IN_A_CLUSTER[view];
  const isKeptBack = view === "hidden" && region.spec.origin && region.status.excluded == null;
  return isKeptBack && "This region comes from a peer. See what it hides at its own site.";
}

const ROLES = ["viewer", "provisioner", "admin"];
const NEEDS = { hidden: "admin", identities: "provisioner" };

export const holds = (caller, role = "viewer") => ROLES.indexOf(caller.role) >= ROLES.indexOf(role);

/** Whether the region has the view, and the caller may open it. */
export const offers = (region, view, caller) => !lack(region, view) && holds(caller, NEEDS[view]);
