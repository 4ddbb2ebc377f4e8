# Each user's orders. It knows the caller only by the header that the router makes of a claim.
use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../../configs/demo/inventory';

use GraphQL::Schema;
use Subgraph qw(federate psgi_app);

my %ORDERS = (ada => ['lamp'], bob => [ 'desk', 'chair' ]);

my $sdl = <<'SDL';
directive @key(fields: String!) on OBJECT
type User @key(fields: "id") { id: ID! orders: [String] }
type Query { myOrders: [String] }
SDL

sub orders_of ($id, $request) {
    return $id eq ($request->header('x-user-id') // q{}) ? $ORDERS{$id} : undef;
}

sub user ($representation, $request) {
    return { id => $representation->{id}, orders => scalar orders_of($representation->{id}, $request) };
}

my $schema = federate(GraphQL::Schema->from_doc($sdl), $sdl =~ s/\Adirective.*//xr, User => \&user);

psgi_app($schema, { myOrders => sub ($, $request, @) { return $ORDERS{ $request->header('x-user-id') // q{} } } });
