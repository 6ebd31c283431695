//! Which namespaces are watched. A Role allows no watch across namespaces, so each gets its own.

use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource};

/// What one watch covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    All,
    Namespace(String),
}

impl Scope {
    /// No names mean every namespace.
    pub fn from_names(mut names: Vec<String>) -> Vec<Self> {
        names.sort();
        names.dedup();
        if names.is_empty() {
            vec![Self::All]
        } else {
            names.into_iter().map(Self::Namespace).collect()
        }
    }

    pub fn covers(&self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Namespace(name) => name == namespace,
        }
    }

    pub fn api<K>(&self, kubernetes: &Client) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        match self {
            Self::All => Api::all(kubernetes.clone()),
            Self::Namespace(name) => Api::namespaced(kubernetes.clone(), name),
        }
    }

    pub fn api_with(&self, kubernetes: &Client, kind: &ApiResource) -> Api<DynamicObject> {
        match self {
            Self::All => Api::all_with(kubernetes.clone(), kind),
            Self::Namespace(name) => Api::namespaced_with(kubernetes.clone(), name, kind),
        }
    }
}
