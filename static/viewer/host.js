// Runs in Neuroglancer's frame before its client, which expects to be served by its own Python package.

// Stands in for that server's event stream, and lets our page send configuration down it.
Object.assign(window, {
  EventSource: class {
    onopen = () => {};
    constructor() {
      Object.assign(window, { configChannel: this });
      setTimeout(() => this.onopen());
    }
    close() {}
  },
});

// Our page owns the state, so the frame's URL need not follow it.
history.replaceState = () => {};
