//! An object as a reflector keeps it.
//!
//! It is read from plain JSON, so one that does not fit its type fails no list or watch. It keeps
//! only what regiond needs, which also leaves other programs' secrets out of our memory.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
use kube::api::ObjectMeta;
use kube::core::{DynamicObject, FinalizerExt};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

/// What is kept of one kind of object.
pub trait Content: Send + Sync + 'static {
    type Kind: Resource<DynamicType = ()>;

    fn read(object: Value) -> Self;
}

/// The whole of an object.
pub struct Manifest<Kind> {
    pub json: Value,
    kind: PhantomData<fn() -> Kind>,
}

impl<Kind: Resource<DynamicType = ()> + 'static> Content for Manifest<Kind> {
    type Kind = Kind;

    fn read(json: Value) -> Self {
        Self { json, kind: PhantomData }
    }
}

/// Adds or removes a finalizer, and returns whether that changed anything.
pub fn set_finalizer(object: &mut impl Resource, finalizer: &str, is_wanted: bool) -> bool {
    match is_wanted {
        // Kubernetes refuses a new finalizer on an object that is being deleted.
        true => object.meta().deletion_timestamp.is_none() && object.add_finalizer(finalizer),
        false => object.remove_finalizer(finalizer),
    }
}

pub struct Object<T> {
    /// Without labels, annotations and owners.
    pub metadata: ObjectMeta,
    pub content: Arc<T>,
}

impl<'de, T: Content> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = DynamicObject::deserialize(deserializer)?;
        object.metadata.managed_fields = None;
        let content = Arc::new(T::read(json!(object)));
        let metadata = ObjectMeta {
            labels: None,
            annotations: None,
            owner_references: None,
            ..object.metadata
        };
        Ok(Self { metadata, content })
    }
}

impl<T> Clone for Object<T> {
    fn clone(&self) -> Self {
        Self { metadata: self.metadata.clone(), content: self.content.clone() }
    }
}

impl<T> fmt::Debug for Object<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.metadata.name.fmt(f)
    }
}

impl<T: Content> Resource for Object<T> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        T::Kind::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        T::Kind::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        T::Kind::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        T::Kind::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
